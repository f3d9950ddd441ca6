"""TensorFlow's part of deep.py."""

import traceback

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any  # noqa: F401

tf = __import__("tensorflow")  # type: Any
if tf.__version__.startswith("1."):
    tf.enable_eager_execution()
assert tf.keras.layers.Dense


def matmul(tensor):
    # type: (Any) -> Any
    return tf.matmul(tensor(64, 48), tensor(48, 32))


def convolution(tensor):
    # type: (Any) -> Any
    return tf.nn.conv2d(tensor(2, 16, 16, 3), tensor(3, 3, 3, 8), [1, 1, 1, 1], "SAME")


def dense_relu(tensor):
    # type: (Any) -> Any
    """Inside a graph, where the two are fused."""
    layer, inputs = tf.keras.layers.Dense(16, activation="relu"), tensor(8, 12)
    layer(inputs)
    layer.set_weights([tensor(12, 16).numpy(), tensor(16).numpy()])
    return (getattr(tf, "function", None) or tf.contrib.eager.defun)(lambda x: layer(x))(inputs)


def sliced_assignment(tensor):
    # type: (Any) -> Any
    variable = tf.Variable(tensor(4, 4))
    variable[1, 1].assign(3.0)
    return tf.convert_to_tensor(variable)


def embedding_update(tensor):
    # type: (Any) -> Any
    table = tf.Variable(tensor(10, 4))
    optimizer = tf.train.AdamOptimizer(0.1) if hasattr(tf.train, "AdamOptimizer") else tf.keras.optimizers.Adam(0.1)
    with tf.GradientTape() as tape:
        loss = tf.reduce_sum(tf.nn.embedding_lookup(table, [1, 3, 3]) ** 2)
    optimizer.apply_gradients([(tape.gradient(loss, table), table)])
    return tf.convert_to_tensor(table)


def list_devices(local_tpu):
    # type: (bool) -> list[str]
    if local_tpu:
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


def kernels_of(wanted):
    # type: (str) -> Any
    """The devices with a kernel for NAME[:DTYPE]; or words, if the question is wrong."""
    name, _, dtype = wanted.partition(":")
    registry = __import__("tensorflow.python.framework.kernels", fromlist="_")
    kernels = registry.get_registered_kernels_for_op(name).kernel
    if not kernels and not hasattr(getattr(tf, "raw_ops", None), name):
        return "there is no such op in tf.raw_ops"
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


def compute(operation, place, values):
    # type: (Any, str, Any) -> Any
    with tf.device("/device:%s:0" % place):
        return operation(lambda *shape: tf.constant(values(*shape))).numpy().ravel().tolist()


OPERATIONS = (matmul, convolution, dense_relu, sliced_assignment, embedding_update)
