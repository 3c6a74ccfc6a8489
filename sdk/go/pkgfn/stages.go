package pkgfn

import (
	"crypto/rand"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"time"

	pb "carvel.dev/pkgfn/sdk/go/pkgfnv1"
	"google.golang.org/protobuf/proto"
)

const maxStateBytes = 64 << 10

// FetchRequest is one call of a fetch function.
type FetchRequest[O any] struct {
	*Call
	Options O
}

// Fetched is a package's files.
type Fetched struct {
	Tree     Tree
	Revision string            // What identifies the content at its source, such as a digest or a commit.
	Details  map[string]string // More about the revision, such as its `tag`.
}

func (f Fetched) parts() ([]part, error) {
	parts, err := treeParts(f.Tree)
	return append(parts, part{"done", &pb.Fetched{Revision: f.Revision, Details: f.Details}}), err
}

// TemplateRequest is one call of a template function.
type TemplateRequest[O any] struct {
	*Call
	Options O
	Tree    Tree         // The fetched files.
	YAML    []byte       // The previous step's stream. Nil, which is not the same as empty, where no step has made one.
	Values  []ValuesFile // With CapabilityValues: the consumer's values. A later file overrides an earlier one.
}

// ValuesFile is YAML as the user saved it, for [ParseDocuments]. It may hold passwords.
type ValuesFile struct {
	Name string
	Data []byte
}

// Documents are the previous step's; none for a first step.
func (r *TemplateRequest[O]) Documents() (Documents, error) {
	return ParseDocuments("the previous step's output", r.YAML)
}

// Rendered is the result of a Render handler.
type Rendered struct {
	YAML []byte // The stream for the next step. Nil is no stream, which is not the same as an empty one.
	Tree Tree   // Replaces the fetched files. Nil keeps them.
	// Reusable says that this result depends on the request alone: not on the time, on chance, or on anything that the
	// function looked up by itself. A host may then give it again for an equal request, and not run the function.
	Reusable bool
}

// instance tells a host this process from one that has replaced it.
var instance = func() string {
	random := make([]byte, 8)
	if _, err := rand.Read(random); err != nil {
		return "" // Nothing is reused then.
	}
	return hex.EncodeToString(random)
}()

func (r Rendered) parts() (parts []part, err error) {
	if r.Tree != nil {
		parts, err = treeParts(r.Tree)
	}
	return append(append(parts, yamlParts(r.YAML)...), part{"done", &pb.Templated{Reusable: r.Reusable, Instance: instance}}), err
}

// DeployRequest is one call of a deploy function.
type DeployRequest[O any] struct {
	*Call
	Options  O
	Target   *Target                // The app in the cluster.
	DryRun   bool                   // Report what would change, and change nothing.
	Position pb.Deployment_Position // Whether this step is the applier, or before or after it.
	Pass     int                    // From 1. Above 1, what the step returned in the pass before has been applied.
	DeployID string                 // The same in each pass of a deploy, and in the runs that resume it.
	YAML     []byte                 // The stream to deploy. Nil for a delete or an inspect.
	Changes  []*Change              // For a step after the applier: what it changed in this pass.
}

func newDeployRequest[O any](call *Call, options O) *DeployRequest[O] {
	in, d := call.input, call.input.deployment
	target := d.Target
	if target == nil {
		target = &Target{}
	}
	return &DeployRequest[O]{call, options, target, d.DryRun, d.Position, int(d.Pass), d.DeployId, in.yaml, in.changes}
}

// Documents are those to deploy.
func (r *DeployRequest[O]) Documents() (Documents, error) {
	return ParseDocuments("the template stage's output", r.YAML)
}

// State decodes the state that this step last returned. At first it leaves `into` as it is.
func (r *DeployRequest[O]) State(into any) error {
	if state := r.input.deployment.State; len(state) > 0 {
		if err := decodeJSON(state, into); err != nil {
			return fmt.Errorf("reading the step's saved state: %w", err)
		}
	}
	return nil
}

// Kubeconfig has credentials for the cluster. A server with several tenants must refuse one that names files or commands.
func (r *DeployRequest[O]) Kubeconfig() ([]byte, error) {
	if cluster := r.input.deployment.Cluster; cluster != nil {
		return cluster.Kubeconfig, nil
	}
	return nil, Problem{Message: "the host sent no cluster access", Help: "declare the `cluster` capability"}
}

// ReportChange shows one planned change. Report them all before applying any.
func (r *DeployRequest[O]) ReportChange(change *Change) {
	r.report(part{"change", proto.Clone(change)})
}

// ReportResource shows one of the app's resources, from Inspect.
func (r *DeployRequest[O]) ReportResource(found *Resource) {
	r.report(part{"resource", proto.Clone(found)})
}

// ReportRecord gives what the applier records about the app, as the JSON of kapp's --app-metadata-file-output.
func (r *DeployRequest[O]) ReportRecord(record []byte) {
	r.report(part{"record", append([]byte{}, record...)})
}

// Deployed is what a deploy step did. The zero value changes nothing and has settled.
type Deployed struct {
	Documents     *Documents    // From a step before the applier: replaces the documents. Nil keeps them.
	State         any           // With CapabilityState: kept as JSON for the next call. Nil keeps the state as it is.
	Conditions    []*Condition  // How the step's work stands.
	RunAgainAfter time.Duration // Not zero: the step has not settled, and wants another pass after this long.
	// DeferredFailure says that work which the step follows has failed. Unlike a returned error, it keeps the state and
	// lets later steps run; the stage fails once it has settled.
	DeferredFailure error
}

func (d Deployed) parts(call *Call) (parts []part, err error) {
	done := &pb.Deployed{Conditions: d.Conditions, DeferredFailure: toProblems(d.DeferredFailure)}
	if d.RunAgainAfter != 0 {
		done.RunAgainAfterSeconds = uint32(math.Min(math.Max(math.Ceil(d.RunAgainAfter.Seconds()), 1), math.MaxUint32))
	}
	if d.State != nil || d.RunAgainAfter != 0 || d.DeferredFailure != nil {
		if err := call.Require(CapabilityState); err != nil {
			return nil, err
		}
	}
	if d.State != nil {
		if done.State, err = json.Marshal(d.State); err != nil {
			return nil, fmt.Errorf("saving the step's state: %w", err)
		}
		if len(done.State) > maxStateBytes {
			return nil, errors.New("the step's state is over 64 KiB")
		}
	}
	if d.Documents != nil {
		yaml, err := d.Documents.YAML()
		if err != nil {
			return nil, err
		}
		parts = yamlParts(yaml)
	}
	return append(parts, part{"done", done}), nil
}
