values:
  replicas: 0
expect:
  error: "`replicas` must be"
