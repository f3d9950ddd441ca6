"""JAX's part of deep.py."""

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any  # noqa: F401

jax = __import__("jax.numpy")  # type: Any
DEVICES = {}  # type: dict[str, Any]


def matmul(array):
    # type: (Any) -> Any
    return jax.numpy.matmul(array(64, 48), array(48, 32))


def convolution(array):
    # type: (Any) -> Any
    return jax.lax.conv(array(2, 3, 16, 16), array(8, 3, 3, 3), (1, 1), "SAME")


def dense_relu(array):
    # type: (Any) -> Any
    layer = jax.jit(lambda inputs, weights, bias: jax.nn.relu(inputs.dot(weights) + bias))
    return layer(array(8, 12), array(12, 16), array(16))


def sliced_assignment(array):
    # type: (Any) -> Any
    return array(4, 4).at[1, 1].set(3.0)


def embedding_update(array):
    # type: (Any) -> Any
    table = array(10, 4)
    return table - 0.1 * jax.grad(lambda table: (table[jax.numpy.array([1, 3, 3])] ** 2).sum())(table)


def linear_solve(array):
    # type: (Any) -> Any
    """Its kernels are in the plugin, so this fails where jaxlib refuses that."""
    return jax.numpy.linalg.solve(array(4, 4) + 8 * jax.numpy.eye(4), array(4))


def list_devices(local_tpu):
    # type: (bool) -> list[str]
    named = (getattr(jax.config, "jax_platforms", None) or "").split(",")
    if any(named):  # the comparison needs the CPU
        platforms = [name for name in named if name not in ("", "cpu") and (local_tpu or name != "tpu")]
        platforms.insert(0 if named[0] == "cpu" else len(platforms), "cpu")
        jax.config.update("jax_platforms", ",".join(platforms))
    if not local_tpu:  # JAX starts libtpu wherever it is installed, which asks the metadata server and claims the chips
        for name in ("jax._src.xla_bridge", "jax._src.lib.xla_bridge"):
            getattr(sys.modules.get(name), "_backend_factories", {}).pop("tpu", None)
    device = jax.devices()[0]
    DEVICES[{"cpu": "CPU", "tpu": "TPU"}.get(device.platform, "GPU")] = device
    DEVICES["CPU"] = jax.devices("cpu")[0]
    return list(DEVICES)


def kernels_of(wanted):
    # type: (str) -> Any
    return "JAX compiles its ops, and has no table of kernels"


def compute(operation, place, values):
    # type: (Any, str, Any) -> Any
    with jax.default_device(DEVICES[place]):
        return operation(lambda *shape: jax.numpy.array(values(*shape))).ravel().tolist()


OPERATIONS = (matmul, convolution, dense_relu, sliced_assignment, embedding_update, linear_solve)
