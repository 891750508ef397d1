# SPDX-License-Identifier: Apache-2.0
# Debian 12 with Ironrail built in it. From the top of the tree:
#
#   docker build -f docker/Dockerfile -t ironrail .
#   docker run --rm ironrail                          # the demo
#   docker run --rm --shm-size 1g ironrail ci/test
ARG BASE=debian:12
FROM ${BASE}

WORKDIR /ironrail
COPY . .
RUN ci/demo
CMD ["ci/demo"]
