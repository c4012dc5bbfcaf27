# The server, on a CPU. See docs/installing.md. This file has been linted, and never built.
FROM python:3.14-slim

# The kernels are compiled for the processor that the container starts on.
RUN apt-get update \
    && apt-get install -y --no-install-recommends gcc libc6-dev \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --create-home --uid 1000 lockstep \
    && python -m venv /opt/lockstep
ENV PATH=/opt/lockstep/bin:$PATH PIP_NO_CACHE_DIR=1

WORKDIR /source
COPY install.py pyproject.toml README.md LICENSE ./
COPY asr asr
COPY recipes recipes
RUN python install.py .

USER 1000
WORKDIR /home/lockstep
ARG MODELS="base speakers"
# Packed weights hold only for the processor and the files that they were made from.
RUN asr download $MODELS && rm -f .cache/lockstep/weights-*

EXPOSE 7860
# In a container the server must listen on every address, so it does not start without a password.
ENTRYPOINT ["sh", "-c", ": \"${LOCKSTEP_PASSWORD:?is needed}\" && exec asr app --host 0.0.0.0 \"$@\"", "asr"]
CMD ["--model", "base"]
