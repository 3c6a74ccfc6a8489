package pkgfn

import (
	"context"
	"testing"

	pb "carvel.dev/pkgfn/sdk/go/pkgfnv1"
)

func TestAReusableResultNamesTheInstanceThatCheckDoes(t *testing.T) {
	template := func(context.Context, *TemplateRequest[none]) (Documents, error) { return nil, nil }
	for _, reusable := range []bool{true, false} {
		f := Function[none]{Name: "same", Version: "1", Template: template, Reusable: reusable}
		parts := must(must(f.render(context.Background(), nil)).parts())
		server := &services{handler: must(f.handler())}
		checked := must(server.Check(context.Background(), &pb.CheckRequest{}))
		done := parts[len(parts)-1].value.(*pb.Templated)
		equal(t, []any{done.Reusable, done.Instance, len(done.Instance)}, []any{reusable, checked.Instance, 16})
	}
}
