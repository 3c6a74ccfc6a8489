// Package pkgfn serves a Go function as a step of a package's fetch, template or deploy stage.
//
// Fill in a [Function], call its Main method, and test it with a [Trial].
package pkgfn

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"regexp"

	pb "carvel.dev/pkgfn/sdk/go/pkgfnv1"
)

// What a function may declare that it takes or does. function.proto has the rules of each.
const (
	CapabilityValues      = "values"       // A template function that takes the consumer's values.
	CapabilityObserve     = "observe"      // Reads cluster objects with Observe.
	CapabilityLookup      = "lookup"       // Makes wider queries with Observe, and takes a refusal as an answer.
	CapabilityNotes       = "notes"        // Reads the notes at the start of its YAML.
	CapabilityCluster     = "cluster"      // A deploy function that needs credentials for the cluster.
	CapabilityApply       = "apply"        // The deploy function that puts the documents in the cluster.
	CapabilityBeforeApply = "before-apply" // A deploy function that must come before the applier.
	CapabilityState       = "state"        // A deploy function that keeps state between calls.
)

// Function is a function whose options are the struct O. It serves the stages whose handler is set.
//
// Handlers run concurrently, and must return once their context is done. The text of an error is shown to the user.
//
// The options' schema comes from O's fields and their tags: json, description, default, enum, pattern, minimum,
// maximum and input. A field is required unless it is a pointer, has a default, or is omitempty.
type Function[O any] struct {
	Name         string // A lower-case DNS label.
	Version      string
	Summary      string // One sentence for people.
	Capabilities []string

	// Check refuses options that the schema allows but that cannot work. Hosts ask before they run any step.
	Check func(O) error

	Fetch    func(context.Context, *FetchRequest[O]) (Fetched, error)
	Template func(context.Context, *TemplateRequest[O]) (Documents, error)
	// Render takes the place of Template in a function that writes its own text or changes the files.
	Render func(context.Context, *TemplateRequest[O]) (Rendered, error)
	Deploy func(context.Context, *DeployRequest[O]) (Deployed, error)
	// Delete and Inspect go with Deploy. By default they do nothing.
	Delete  func(context.Context, *DeployRequest[O]) (Deployed, error)
	Inspect func(context.Context, *DeployRequest[O]) (Deployed, error)

	// Reusable goes with Template, and says of all its results what [Rendered].Reusable says of one.
	Reusable bool
}

// description is what --describe prints.
type description struct {
	Name          string   `json:"name"`
	Version       string   `json:"version"`
	Summary       string   `json:"summary"`
	Stages        []string `json:"stages"`
	Capabilities  []string `json:"capabilities"`
	OptionsSchema *schema  `json:"optionsSchema"`
}

// handler is a Function without the type of its options.
type handler struct {
	description
	check func(options []byte) error
	run   func(ctx context.Context, method string, call *Call) ([]part, error)
}

var dnsLabel = regexp.MustCompile(`^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$`)

func (f Function[O]) handler() (*handler, error) {
	stages := []string{}
	if f.Fetch != nil {
		stages = append(stages, "fetch")
	}
	if f.Template != nil || f.Render != nil {
		stages = append(stages, "template")
	}
	if f.Deploy != nil {
		stages = append(stages, "deploy")
	}
	switch {
	case !dnsLabel.MatchString(f.Name) || f.Version == "":
		return nil, errors.New("a function needs a Name that is a lower-case DNS label, and a Version")
	case len(stages) == 0:
		return nil, errors.New("a function needs one of Fetch, Template, Render and Deploy")
	case f.Template != nil && f.Render != nil:
		return nil, errors.New("a function can have Template or Render, but not both")
	case f.Deploy == nil && (f.Delete != nil || f.Inspect != nil):
		return nil, errors.New("a function with Delete or Inspect needs Deploy")
	}
	root, err := deriveSchema(reflect.TypeOf((*O)(nil)).Elem(), map[reflect.Type]bool{})
	if err != nil {
		return nil, fmt.Errorf("the options: %w", err)
	}
	if root.Type != "object" {
		return nil, errors.New("the options must be a struct or a map")
	}
	root.Dialect, root.Description = "https://json-schema.org/draft/2020-12/schema", f.Summary
	read := func(text []byte) (options O, err error) {
		if err = root.read(text, &options); err == nil && f.Check != nil {
			err = f.Check(options)
		}
		return options, err
	}
	return &handler{
		description: description{f.Name, f.Version, f.Summary, stages, append([]string{"check"}, f.Capabilities...), root},
		check: func(text []byte) error {
			_, err := read(text)
			return err
		},
		run: func(ctx context.Context, method string, call *Call) ([]part, error) {
			options, err := read(call.input.call.Options)
			if err != nil {
				return nil, err
			}
			return f.run(ctx, method, call, options)
		},
	}, nil
}

func (f Function[O]) run(ctx context.Context, method string, call *Call, options O) ([]part, error) {
	in := call.input
	switch {
	case method == "fetch" && f.Fetch != nil:
		fetched, err := f.Fetch(ctx, &FetchRequest[O]{call, options})
		if err != nil {
			return nil, err
		}
		return fetched.parts()
	case method == "template" && (f.Template != nil || f.Render != nil):
		rendered, err := f.render(ctx, &TemplateRequest[O]{call, options, in.tree, in.yaml, in.values})
		if err != nil {
			return nil, err
		}
		return rendered.parts()
	case method != "fetch" && method != "template" && f.Deploy != nil:
		var deployed Deployed
		var err error
		if step := map[string]func(context.Context, *DeployRequest[O]) (Deployed, error){
			"deploy": f.Deploy, "delete": f.Delete, "inspect": f.Inspect,
		}[method]; step != nil {
			deployed, err = step(ctx, newDeployRequest(call, options))
		}
		if err != nil {
			return nil, err
		}
		return deployed.parts(call)
	}
	return nil, fmt.Errorf("%s does not serve %s", f.Name, method)
}

func (f Function[O]) render(ctx context.Context, request *TemplateRequest[O]) (Rendered, error) {
	if f.Render != nil {
		return f.Render(ctx, request)
	}
	documents, err := f.Template(ctx, request)
	if err != nil {
		return Rendered{}, err
	}
	yaml, err := documents.YAML()
	return Rendered{YAML: yaml, Reusable: f.Reusable}, err
}

// answer runs a call, and gives the result's chunks with the one outcome last.
func (h *handler) answer(ctx context.Context, method string, call *Call) []part {
	var parts []part
	err := guard(func() (err error) {
		parts, err = h.run(ctx, method, call)
		return err
	})
	if queries := call.openQueries(); len(queries) > 0 {
		return []part{{"observe", &pb.Observe{Queries: queries}}}
	}
	if err != nil {
		return []part{{"failure", &pb.Failure{Problems: toProblems(err)}}}
	}
	return parts
}

func (d description) response() (*pb.DescribeResponse, error) {
	text, err := json.Marshal(d.OptionsSchema)
	answer := &pb.DescribeResponse{
		Name: d.Name, Version: d.Version, Summary: d.Summary, Capabilities: d.Capabilities, OptionsSchema: text,
	}
	for _, stage := range d.Stages {
		answer.Stages = append(answer.Stages, map[string]pb.Stage{
			"fetch": pb.Stage_STAGE_FETCH, "template": pb.Stage_STAGE_TEMPLATE, "deploy": pb.Stage_STAGE_DEPLOY,
		}[stage])
	}
	return answer, err
}
