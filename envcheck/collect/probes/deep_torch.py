"""PyTorch's part of deep.py."""

import importlib.util

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any  # noqa: F401

torch = __import__("torch")  # type: Any
DEVICES = {"CPU": "cpu"}  # type: dict[str, Any]
BACKENDS = {"CPU": "CPU", "CUDA": "GPU", "MPS": "GPU", "XLA": "TPU", "CompositeImplicitAutograd": "DEFAULT"}
BACKENDS.update(CompositeExplicitAutograd="DEFAULT", CompositeExplicitAutogradNonFunctional="DEFAULT")


def matmul(tensor):
    # type: (Any) -> Any
    return tensor(64, 48).matmul(tensor(48, 32))


def convolution(tensor):
    # type: (Any) -> Any
    return torch.nn.functional.conv2d(tensor(2, 3, 16, 16), tensor(8, 3, 3, 3), padding=1)


def dense_relu(tensor):
    # type: (Any) -> Any
    return torch.nn.functional.linear(tensor(8, 12), tensor(16, 12), tensor(16)).relu()


def sliced_assignment(tensor):
    # type: (Any) -> Any
    matrix = tensor(4, 4)
    matrix[1, 1] = 3.0
    return matrix


def embedding_update(tensor):
    # type: (Any) -> Any
    table = tensor(10, 4).requires_grad_()
    rows = torch.nn.functional.embedding(torch.tensor([1, 3, 3], device=table.device), table)
    (rows**2).sum().backward()
    torch.optim.Adam([table], lr=0.1).step()
    return table.detach()


def companions(tensor):
    # type: (Any) -> Any
    """What is installed of NumPy, torchaudio and torchvision, with one of the latter's compiled ops."""
    scores = tensor(4)
    if importlib.util.find_spec("numpy"):
        scores.cpu().numpy()
    if importlib.util.find_spec("torchaudio"):
        __import__("torchaudio")
    if importlib.util.find_spec("torchvision") and scores.device.type in ("cpu", "cuda"):
        __import__("torchvision").ops.nms(tensor(4, 4), scores, 0.5)
    return scores


def list_devices(local_tpu):
    # type: (bool) -> list[str]
    if local_tpu and importlib.util.find_spec("torch_xla"):
        xla = importlib.import_module("torch_xla.core.xla_model")
        if xla.xla_device_hw(xla.xla_device()) == "TPU":
            DEVICES["TPU"] = xla.xla_device()
    if torch.cuda.is_available():  # ROCm too
        DEVICES["GPU"] = "cuda"
    elif hasattr(torch.backends, "mps") and torch.backends.mps.is_available():
        DEVICES["GPU"] = "mps"
    return list(DEVICES)


def kernels_of(wanted):
    # type: (str) -> Any
    """The devices with a kernel for an op of ATen. PyTorch does not register kernels by dtype."""
    namespace, _, name = wanted.rpartition("::")
    operator = "%s::%s" % (namespace or "aten", name.partition(":")[0])
    overloads = [op for op in torch._C._dispatch_get_all_op_names() if operator in (op, op.partition(".")[0])]
    has_kernel = torch._C._dispatch_has_kernel_for_dispatch_key
    kinds = {kind for key, kind in BACKENDS.items() for op in overloads if has_kernel(op, key)}
    return sorted(kinds) if overloads else "there is no such op in torch.ops"


def compute(operation, place, values):
    # type: (Any, str, Any) -> Any
    return operation(lambda *shape: torch.tensor(values(*shape), device=DEVICES[place])).cpu().flatten().tolist()


OPERATIONS = (matmul, convolution, dense_relu, sliced_assignment, embedding_update, companions)
