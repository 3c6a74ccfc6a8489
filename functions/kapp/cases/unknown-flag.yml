options: {rawOptions: [--no-such-flag=true]}
documents: "{apiVersion: v1, kind: ConfigMap, metadata: {name: conformance}}"
expect: {error: no-such-flag}
