# From the root of envcheck's checkout: docker build -f docs/Dockerfile .
ARG BASE=python:3.11-slim
FROM ${BASE}

# envcheck gets an environment of its own, so that it shares no package with the one that it judges.
COPY pyproject.toml README.md LICENSE /src/envcheck/
COPY envcheck /src/envcheck/envcheck
COPY profiles /src/envcheck/profiles
RUN python3 -m venv /opt/envcheck \
    && /opt/envcheck/bin/pip install --no-cache-dir /src/envcheck \
    && ln -s /opt/envcheck/bin/envcheck /usr/local/bin/envcheck

ARG TENSORFLOW=2.19.1
RUN python3 -m venv /opt/venv \
    && /opt/venv/bin/pip install --no-cache-dir "tensorflow[and-cuda]==${TENSORFLOW}"
ENV PATH=/opt/venv/bin:$PATH

# The build fails here if this TensorFlow could not use a GPU. Add --apply to repair it instead.
RUN envcheck run --build --require cuda

CMD ["python", "-c", "import tensorflow as tf; print(tf.config.list_physical_devices('GPU'))"]
