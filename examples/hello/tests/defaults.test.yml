# With no values, the output is that of defaults.snapshot.yml.
expect:
  snapshot: true
