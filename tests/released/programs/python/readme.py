from pkgfn_sdk import Function, Rendered, Request, serve

OPTIONS = {
    "type": "object",
    "additionalProperties": False,
    "properties": {"labels": {"type": "object", "additionalProperties": {"type": "string"}, "default": {}}},
}


def template(request: Request) -> Rendered:
    documents = request.documents()
    for document in documents:
        labels = document.setdefault("metadata", {}).setdefault("labels", {})
        labels.update({**request.options["labels"], **labels})
    return Rendered.of(documents)


FUNCTION = Function("add-labels", "0.1.0", OPTIONS, template=template)

if __name__ == "__main__":
    serve(FUNCTION)
