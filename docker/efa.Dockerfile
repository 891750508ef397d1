# SPDX-License-Identifier: Apache-2.0
# Adds Ironrail to your training image, and has NCCL use it. From the top of the tree:
#
#   docker build -f docker/efa.Dockerfile --build-arg BASE=my-image -t my-image-ironrail .
#
# BASE is Ubuntu or Debian, with CUDA's headers and with the EFA installer's libfabric.
ARG BASE

FROM ${BASE} AS build
ARG CUDA=/usr/local/cuda
ARG EFA=/opt/amazon/efa
RUN test -e "$CUDA/include/cuda.h" || \
    { echo "BASE has no $CUDA/include/cuda.h, without which there is no GPUDirect" >&2; exit 1; }
RUN apt-get update && DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-install-recommends \
    gcc libc6-dev make cmake pkg-config libhwloc-dev uthash-dev libxxhash-dev libjansson-dev \
    check libsubunit-dev valgrind
WORKDIR /ironrail
COPY . .
RUN cmake -S . -B build -DBUILD_TESTING=OFF -DCUDAToolkit_ROOT="$CUDA" -DCMAKE_PREFIX_PATH="$EFA" \
        -DCMAKE_INSTALL_PREFIX=/opt/ironrail -DCMAKE_INSTALL_LIBDIR=lib && \
    cmake --build build --parallel "$(nproc)" && cmake --install build --strip

FROM ${BASE}
ARG EFA=/opt/amazon/efa
RUN apt-get update && DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-install-recommends \
    libhwloc15 libjansson4 libsubunit0 && apt-get clean && rm -rf /var/lib/apt/lists/*
COPY --from=build /opt/ironrail /opt/ironrail
# Through the loader's cache, since launchers often replace LD_LIBRARY_PATH.
RUN printf '%s\n' /opt/ironrail/lib "$EFA/lib" >/etc/ld.so.conf.d/00-ironrail.conf && ldconfig
ENV PATH=/opt/ironrail/bin:$PATH NCCL_NET_PLUGIN=ironrail NCCL_NET=ironrail
