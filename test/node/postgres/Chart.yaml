apiVersion: v2
name: postgres
description: A PostgreSQL primary, its synchronous standbys, and a client that keeps writing
version: 1.0.0
