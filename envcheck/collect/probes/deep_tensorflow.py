"""Run by the target interpreter for --deep: imports TensorFlow, and computes on the device and on the CPU.

Each step is announced before it starts, so that a crash or a hang can be pinned on it.
"""

import sys

_FIRST = sys.path.pop(0)  # json and os must be the standard ones; TensorFlow gets the path as a program would

import json  # noqa: E402
import os  # noqa: E402
import traceback  # noqa: E402

sys.path.insert(0, _FIRST)

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any  # noqa: F401

JOB = json.loads(sys.argv.pop())


def tell(**facts):
    # type: (Any) -> None
    sys.stdout.write("\nenvcheck-probe " + json.dumps(facts) + "\n")
    sys.stdout.flush()


def values(np, *shape):
    # type: (Any, int) -> Any
    return np.random.RandomState(sum(shape)).uniform(-1, 1, shape).astype("float32")


def matmul(tf, np):
    # type: (Any, Any) -> Any
    return tf.matmul(values(np, 64, 48), values(np, 48, 32))


def convolution(tf, np):
    # type: (Any, Any) -> Any
    return tf.nn.conv2d(values(np, 2, 16, 16, 3), values(np, 3, 3, 3, 8), [1, 1, 1, 1], "SAME")


def dense_relu(tf, np):
    # type: (Any, Any) -> Any
    """Inside a graph, where the two are fused."""
    layer, inputs = tf.keras.layers.Dense(16, activation="relu"), tf.constant(values(np, 8, 12))
    layer(inputs)
    layer.set_weights([values(np, 12, 16), values(np, 16)])
    return (getattr(tf, "function", None) or tf.contrib.eager.defun)(lambda x: layer(x))(inputs)


def sliced_assignment(tf, np):
    # type: (Any, Any) -> Any
    variable = tf.Variable(values(np, 4, 4))
    variable[1, 1].assign(3.0)
    return tf.convert_to_tensor(variable)


def embedding_update(tf, np):
    # type: (Any, Any) -> Any
    table = tf.Variable(values(np, 10, 4))
    optimizer = tf.train.AdamOptimizer(0.1) if hasattr(tf.train, "AdamOptimizer") else tf.keras.optimizers.Adam(0.1)
    with tf.GradientTape() as tape:
        loss = tf.reduce_sum(tf.nn.embedding_lookup(table, [1, 3, 3]) ** 2)
    optimizer.apply_gradients([(tape.gradient(loss, table), table)])
    return tf.convert_to_tensor(table)


def list_devices(tf):
    # type: (Any) -> list[str]
    if JOB["local_tpu"]:
        resolver = tf.distribute.cluster_resolver.TPUClusterResolver(tpu="local")
        try:
            tf.tpu.experimental.initialize_tpu_system(resolver)
        except Exception:
            traceback.print_exc()
        return [device.device_type for device in tf.config.list_logical_devices()]
    if hasattr(tf, "config"):
        return [device.device_type for device in tf.config.experimental.list_physical_devices()]
    return [
        device.device_type
        for device in __import__("tensorflow.python.client.device_lib", fromlist="_").list_local_devices()
    ]


def kernels_of(tf, wanted):
    # type: (Any, str) -> Any
    """The devices with a kernel for NAME[:DTYPE]; or words, if the question is wrong."""
    name, _, dtype = wanted.partition(":")
    registry = __import__("tensorflow.python.framework.kernels", fromlist="_")
    kernels = registry.get_registered_kernels_for_op(name).kernel
    if not kernels and not hasattr(getattr(tf, "raw_ops", None), name):
        return "there is no such op"
    try:
        number = tf.as_dtype(dtype).as_datatype_enum if dtype else None
    except TypeError:
        return "there is no such dtype"

    def takes(kernel):
        # type: (Any) -> bool
        allowed = {each.name: list(each.allowed_values.list.type) for each in kernel.constraint}
        data = next((allowed[key] for key in ("T", "dtype", "Tparams", "SrcT") if key in allowed), None)
        return number is None or data is None or number in data

    return sorted(
        {kernel.device_type for kernel in kernels if takes(kernel) and not kernel.device_type.startswith("XLA")}
    )


def compare(tf, np, operation, device):
    # type: (Any, Any, Any, str) -> dict[str, Any]
    results = []
    for place in ["CPU"] + [device] * (device != "CPU"):
        try:
            with tf.device("/device:%s:0" % place):
                results.append(np.asarray(operation(tf, np)))
        except Exception:
            return {"device": place, "error": traceback.format_exc()[-20000:]}
    difference = float(np.abs(results[0] - results[-1]).max() / np.abs(results[0]).max())
    return {"device": device, "difference": difference if difference < 1e9 else 1e9}  # NaN too


def main():
    # type: () -> None
    tell(step="import")
    tf, np = __import__("tensorflow"), __import__("numpy")
    if tf.__version__.startswith("1."):
        tf.enable_eager_execution()
    assert tf.keras.layers.Dense
    tell(imported=True, step="listing devices")
    kinds = list_devices(tf)
    tell(devices=kinds, tried_tpu=JOB["local_tpu"], step="kernels")
    tell(kernels={wanted: kernels_of(tf, wanted) for wanted in JOB["ops"]})
    device = next((kind for kind in ("TPU", "GPU") if kind in kinds and not JOB["cpu_only"]), "CPU")
    outcomes = {}
    for operation in (matmul, convolution, dense_relu, sliced_assignment, embedding_update):
        name = operation.__name__.replace("_", " ")
        tell(step=name)
        outcomes[name] = compare(tf, np, operation, device)
        tell(operations=outcomes)
    tell(step="")
    os._exit(0)  # tearing a device down can hang, and is no part of the question


if __name__ == "__main__":
    main()
