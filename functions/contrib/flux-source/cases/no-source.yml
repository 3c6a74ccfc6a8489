options: {kind: GitRepository, name: gone}
expect: {error: there is none in the namespace}
