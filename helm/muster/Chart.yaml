apiVersion: v2
name: muster
description: Locks, elections, registration and watches on PostgreSQL or MySQL, from an agent in each pod or on each node
type: application
version: 0.2.0
appVersion: 0.2.0
# Native sidecars.
kubeVersion: ">=1.29.0-0"
