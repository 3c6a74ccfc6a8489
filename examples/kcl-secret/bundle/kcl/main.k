import base64

_params = option("params")
assert _params.observed.login, "the Secret database-login does not exist yet"

_login = _params.observed.login[0].data
_service = [document for document in _params.documents if document.kind == "Service"][0]

# Only what is named here reaches the new Secret.
items = [{
    apiVersion = "v1"
    kind = "Secret"
    metadata.name = "orders-connection"
    stringData = {
        PGHOST = "${_service.metadata.name}.${_params.app.namespace}.svc"
        PGPORT = str(_service.spec.ports[0].port)
        PGDATABASE = _params.options.database
        PGUSER = base64.decode(_login.username)
        PGPASSWORD = base64.decode(_login.password)
    }
}]
