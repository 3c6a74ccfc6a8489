files: {a.yml: "a: #@ missing"}
expect: {error: "a.yml:1"}
