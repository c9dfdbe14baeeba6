# From the repository's root: docker build --file deploy/Dockerfile --tag perdure:0.1.0 .
ARG BASE=python:3.11-slim

FROM ${BASE} AS build
WORKDIR /source
COPY . .
RUN python -m venv /opt/perdure \
    && /opt/perdure/bin/pip install --no-cache-dir --constraint constraints.txt . \
    && /opt/perdure/bin/pip uninstall --yes pip

FROM ${BASE}
COPY --from=build /opt/perdure /opt/perdure
ENV PATH=/opt/perdure/bin:$PATH PYTHONUNBUFFERED=1 HOME=/tmp
# A number, so that the kubelet can verify runAsNonRoot.
USER 65532:65532
ENTRYPOINT ["perdure"]
CMD ["run"]
