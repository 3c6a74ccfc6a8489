package pkgfn

import (
	"context"
	"io"
	"sync"
	"time"

	pb "carvel.dev/pkgfn/sdk/go/pkgfnv1"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
)

// services are the gRPC services of one function.
type services struct {
	pb.UnimplementedFunctionServer
	pb.UnimplementedFetchServer
	pb.UnimplementedTemplateServer
	pb.UnimplementedDeployServer
	handler  *handler
	settings *settings
	slots    slots
}

func (s *services) register(server *grpc.Server) {
	pb.RegisterFunctionServer(server, s)
	if contains(s.handler.Stages, "fetch") {
		pb.RegisterFetchServer(server, s)
	}
	if contains(s.handler.Stages, "template") {
		pb.RegisterTemplateServer(server, s)
	}
	if contains(s.handler.Stages, "deploy") {
		pb.RegisterDeployServer(server, s)
	}
}

func (s *services) Describe(context.Context, *pb.DescribeRequest) (*pb.DescribeResponse, error) {
	return s.handler.response()
}

func (s *services) Check(_ context.Context, request *pb.CheckRequest) (*pb.CheckResponse, error) {
	problems := toProblems(guard(func() error { return s.handler.check(request.Options) }))
	return &pb.CheckResponse{Problems: problems, Instance: instance}, nil
}

func (s *services) Fetch(stream pb.Fetch_FetchServer) error {
	return s.call("fetch", stream, &pb.FetchRequest{}, &pb.FetchResponse{})
}

func (s *services) Template(stream pb.Template_TemplateServer) error {
	return s.call("template", stream, &pb.TemplateRequest{}, &pb.TemplateResponse{})
}

func (s *services) Deploy(stream pb.Deploy_DeployServer) error {
	return s.call("deploy", stream, &pb.DeployRequest{}, &pb.DeployResponse{})
}

func (s *services) Delete(stream pb.Deploy_DeleteServer) error {
	return s.call("delete", stream, &pb.DeployRequest{}, &pb.DeployResponse{})
}

func (s *services) Inspect(stream pb.Deploy_InspectServer) error {
	return s.call("inspect", stream, &pb.DeployRequest{}, &pb.DeployResponse{})
}

// call only sends. The work has a goroutine of its own, so that the call ends on time even if the handler does not,
// and so that no report can follow the outcome.
func (s *services) call(method string, stream grpc.ServerStream, request, response proto.Message) error {
	ctx, cancel := context.WithTimeout(stream.Context(), time.Duration(s.settings.maxCallSeconds)*time.Second)
	defer cancel()
	reports, ended := make(chan part), make(chan error, 1)
	var result []part
	go func() {
		err := status.Error(codes.Internal, "the function ended its goroutine")
		defer func() { ended <- err }()
		result, err = s.work(ctx, method, stream, request, func(p part) {
			select {
			case reports <- p:
			case <-ctx.Done():
			}
		})
	}()
	for {
		select {
		case report := <-reports:
			if err := stream.SendMsg(report.as(response)); err != nil {
				return err
			}
		case err := <-ended:
			// What a handler returns once it has been told to stop may be half of its work.
			if ctx.Err() != nil {
				return status.FromContextError(ctx.Err()).Err()
			}
			for i := 0; err == nil && i < len(result); i++ {
				err = stream.SendMsg(result[i].as(response))
			}
			return err
		case <-ctx.Done():
			return status.FromContextError(ctx.Err()).Err()
		}
	}
}

// work reads the request and answers it. It holds a slot until the handler really ends.
func (s *services) work(
	ctx context.Context, method string, stream grpc.ServerStream, request proto.Message, report func(part),
) ([]part, error) {
	start, size := time.Now(), 0
	next := func() (part, error) {
		message := request.ProtoReflect().New().Interface()
		if err := stream.RecvMsg(message); err == io.EOF {
			return part{}, status.Error(codes.InvalidArgument, "the request was cut off before `end`")
		} else if err != nil {
			return part{}, err
		}
		if size += proto.Size(message) + 64; size > maxRequestBytes {
			return part{}, status.Errorf(codes.InvalidArgument, "the request is over %d MiB", maxRequestBytes>>20)
		}
		return partOf(message), nil
	}
	p, err := next()
	if err != nil {
		return nil, err
	}
	in := &input{}
	if in.call, _ = p.value.(*pb.Call); in.call == nil {
		return nil, status.Error(codes.InvalidArgument, "the request must start with `call`")
	}
	tenant := in.call.App.GetNamespace()
	if !s.slots.take(tenant, int(s.settings.maxCalls)) {
		return nil, status.Error(codes.ResourceExhausted, "busy; retry")
	}
	defer s.slots.release(tenant)
	for p, err = next(); p.name != "end"; p, err = next() {
		if err != nil {
			return nil, err
		}
		if err := in.add(p); err != nil {
			return nil, status.Error(codes.InvalidArgument, err.Error())
		}
	}
	if in.tree, err = in.tree.cleaned(); err != nil {
		return nil, status.Error(codes.InvalidArgument, err.Error())
	}
	if _, isDeploy := request.(*pb.DeployRequest); isDeploy && in.deployment == nil {
		return nil, status.Error(codes.InvalidArgument, "the request has no `deployment`")
	}
	parts := s.handler.answer(ctx, method, newCall(in, report))
	s.settings.logf("info", "%s function=%s app=%q step=%q outcome=%s time=%s", method, s.handler.Name,
		tenant+"/"+in.call.App.GetName(), in.call.Step, parts[len(parts)-1].name, time.Since(start).Round(time.Millisecond))
	return parts, nil
}

// slots counts the calls that run at once, by tenant.
type slots struct {
	lock  sync.Mutex
	held  map[string]int
	total int
}

// take gives a tenant a slot only while it holds fewer than are free, so at most half of what others leave.
func (s *slots) take(tenant string, count int) bool {
	s.lock.Lock()
	defer s.lock.Unlock()
	if s.held[tenant] >= count-s.total {
		return false
	}
	s.held[tenant]++
	s.total++
	return true
}

func (s *slots) release(tenant string) {
	s.lock.Lock()
	defer s.lock.Unlock()
	s.total--
	if s.held[tenant]--; s.held[tenant] == 0 {
		delete(s.held, tenant)
	}
}
