apiVersion: v2
name: postgres
description: A PostgreSQL primary and its standbys, with or without Patroni, and a client that keeps writing
version: 1.0.0
