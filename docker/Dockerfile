# SPDX-License-Identifier: Apache-2.0
# Two images on Debian 12. From the top of the tree:
#
#   docker build -f docker/Dockerfile -t ironrail .
#   docker run --rm ironrail                              # the demo
#
#   docker build -f docker/Dockerfile --target dev -t ironrail-dev .
#   docker run --rm --shm-size 1g ironrail-dev            # ci/test
ARG BASE=debian:12-slim

FROM ${BASE} AS toolchain
WORKDIR /ironrail
COPY ci/lib.sh ci/
RUN ["bash", "-ec", "source ci/lib.sh; need_packages ${BUILD_PACKAGES[*]} ${CPACK_PACKAGES[*]} ${NETNS_PACKAGES[*]} git; rm -rf /var/lib/apt/lists/*; apt-get clean"]

# Each lane installs what else it needs when it runs.
FROM toolchain AS dev
COPY . .
RUN ["bash", "-ec", "source ci/lib.sh; build build -DIRONRAIL_WERROR=ON"]
CMD ["ci/test"]

FROM toolchain AS package
COPY . .
RUN cmake -S . -B build -DBUILD_TESTING=OFF && cmake --build build --parallel "$(nproc)" && \
    cpack --config build/CPackConfig.cmake -G DEB -B /package

FROM ${BASE} AS slim
COPY --from=package /package/*.deb /tmp/
RUN apt-get update && \
    DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-install-recommends /tmp/*.deb && \
    apt-get clean && rm -rf /var/lib/apt/lists/* /tmp/*.deb
COPY packaging/demo /usr/local/bin/ironrail-demo
ENV LANG=C.UTF-8
USER nobody
WORKDIR /tmp
CMD ["ironrail-demo"]
