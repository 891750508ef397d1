# SPDX-License-Identifier: Apache-2.0
# Two hosts, joined by two networks, repeat a checked all-reduce and then draw what each rail carried.
#
#   docker compose -f docker/compose.yaml up --build
#
# Meanwhile, from another terminal:
#
#   docker network disconnect ironrail_rail1 ironrail-b
#   docker network connect --ip 10.201.1.12 --driver-opt com.docker.network.endpoint.ifname=rail1 \
#       ironrail_rail1 ironrail-b
#
# Naming interfaces takes Docker Engine 28.1 and Compose 2.36. The plugin pairs rails in the order
# of their names, which Docker does not otherwise keep the same on both hosts.
name: ironrail

x-host: &host
  image: ironrail
  pull_policy: never
  init: true
  # The benchmark's own connection is on rail 0, and has no failover. So cut rail 1.
  command: ironrail bench --timeline ${DURATION:-60s} --rendezvous 10.201.0.11

x-settings: &settings
  WORLD_SIZE: 2
  IRONRAIL_PROVIDER: tcp
  IRONRAIL_NICS: rail
  IRONRAIL_RAILS: 2

services:
  a:
    <<: *host
    build: {context: .., dockerfile: docker/Dockerfile}
    container_name: ironrail-a
    environment: {<<: *settings, RANK: 0}
    networks:
      rail0: {interface_name: rail0, ipv4_address: 10.201.0.11}
      rail1: {interface_name: rail1, ipv4_address: 10.201.1.11}
  b:
    <<: *host
    depends_on: [a]
    container_name: ironrail-b
    environment: {<<: *settings, RANK: 1}
    networks:
      rail0: {interface_name: rail0, ipv4_address: 10.201.0.12}
      rail1: {interface_name: rail1, ipv4_address: 10.201.1.12}

networks:
  rail0:
    internal: true
    ipam: {config: [subnet: 10.201.0.0/24]}
  rail1:
    internal: true
    ipam: {config: [subnet: 10.201.1.0/24]}
