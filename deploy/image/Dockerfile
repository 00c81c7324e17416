# From the project's root: docker build -f deploy/image/Dockerfile -t scalefme .
ARG BASE=debian:bookworm-slim

FROM ${BASE} AS python
# Without libgomp, numba takes a threading layer that is not safe under Dask's threads.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates libgomp1 python3 \
    && rm -rf /var/lib/apt/lists/*
ENV PATH=/opt/scalefme/bin:$PATH

FROM python AS build
RUN apt-get update && apt-get install --yes --no-install-recommends python3-venv
# For a package mirror with an authority of its own.
ARG PIP_CERT
COPY deploy/image/requirements.txt /source/
RUN python3 -m venv /opt/scalefme \
    && pip install --no-cache-dir --no-deps --only-binary :all: --requirement /source/requirements.txt
COPY pyproject.toml README.md /source/
COPY scalefme /source/scalefme
RUN pip install --no-cache-dir --no-deps --no-build-isolation /source && pip check
# For pictures and other languages, build with EXTRAS=encoders. That adds PyTorch, of several GB.
ARG EXTRAS
RUN [ -z "$EXTRAS" ] || pip install --no-cache-dir --no-build-isolation "/source[$EXTRAS]"
# Not beside the source, which Python would import in place of the installed package.
COPY deploy/image/compile_kernels.py /
RUN NUMBA_CACHE_DIR=/opt/numba-cache python /compile_kernels.py \
    && chmod -R a+rX /opt/numba-cache

FROM python
COPY --from=build /opt /opt
COPY deploy/image/entrypoint /usr/local/bin/
# Only /tmp needs to be writable.
ENV HOME=/tmp NUMBA_CACHE_DIR=/tmp/numba-cache PYTHONUNBUFFERED=1
USER 1000:1000
WORKDIR /tmp
ENTRYPOINT ["entrypoint"]
CMD ["scalefme", "demo"]
