# From the root of envcheck's checkout: docker build -f docs/Dockerfile .
ARG BASE=python:3.11-slim
ARG BUILDER=condaforge/miniforge3

FROM ${BUILDER} AS build
COPY pyproject.toml README.md LICENSE /src/
COPY envcheck /src/envcheck
COPY profiles /src/profiles
COPY scripts /src/scripts
RUN python3 /src/scripts/build_standalone.py /envcheck

# `--target envcheck --output dist` saves this stage as dist/envcheck.
FROM scratch AS envcheck
COPY --from=build /envcheck /envcheck

FROM ${BASE}
ARG PACKAGES="tensorflow[and-cuda]==2.19.1"
RUN python3 -m venv /opt/venv && /opt/venv/bin/pip install --no-cache-dir ${PACKAGES}
ENV PATH=/opt/venv/bin:$PATH

# The build fails here if these packages could not use a GPU. Add --apply to repair them instead.
RUN --mount=type=bind,from=envcheck,source=/envcheck,target=/envcheck \
    /envcheck/envcheck run --build --require cuda --no-fix-script

CMD ["python", "-c", "import tensorflow as tf; print(tf.config.experimental.list_physical_devices('GPU'))"]
