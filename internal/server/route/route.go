// Package route is the frame of the REST API. A route is declared once, and from that
// come its check of the key, its limits, its validation and its part of the OpenAPI document.
package route

import (
	"cmp"
	"encoding/json"
	"net/http"
	"reflect"
	"slices"
	"strings"

	"github.com/danielgtaylor/huma/v2"

	"github.com/paddock-sandbox/paddock/internal/api"
)

// DefaultMaxBody bounds the body of a route that names no other limit.
const DefaultMaxBody = 8 << 20

// Op declares a route.
type Op struct {
	// ID is the operation's name in the document, such as createSandbox.
	ID string
	// Pattern is a method and a path, as for [http.ServeMux].
	Pattern string
	Need    Need
	Tag     string
	Summary string
	// Query lists the only parameters that it takes, and Headers those that it reads.
	Query, Headers []Param
	// Status is that of success. The default is 200, or 204 without a body.
	Status int
	// MaxBody is in bytes.
	MaxBody int64
	// Consumes and Produces are the media types of a body that is not JSON. The handler
	// reads or writes it by itself.
	Consumes, Produces string
	// Streams is a value of the type of each line, if the handler may call [Request.Stream].
	Streams any
}

// Param is a parameter, whose Type is string, integer or boolean.
type Param struct {
	Name, Type, Doc string
	Required        bool
}

// None stands for no JSON body.
type None struct{}

// API is a set of routes.
type API struct {
	mux    *http.ServeMux
	gate   Gate
	doc    *huma.OpenAPI
	ops    []Op
	bodies *budget
}

// New returns an API whose routes go in mux.
func New(mux *http.ServeMux, gate Gate) *API {
	return &API{mux: mux, gate: gate, doc: newDocument(), bodies: newBudget()}
}

// Readmit counts one more request on a connection that serves several, and returns the caller as it now is.
func (a *API) Readmit(r *Request) (Caller, error) {
	_, caller, done, err := a.gate.Admit(r.Context(), KeyOf(r.Request))
	if err == nil {
		done()
	}
	return caller, err
}

// Ops lists the routes.
func (a *API) Ops() []Op { return slices.Clone(a.ops) }

// Handle adds a route. In is validated against its tags, and an empty body stands
// for {}. A handler that has written the answer itself returns nil and no error.
// An error that is not an [*api.Error] is a 500, whose cause only the log tells.
func Handle[In, Out any](a *API, op Op, handle func(*Request, *In) (*Out, error)) {
	in, out := bodyType[In](), bodyType[Out]()
	op.MaxBody = cmp.Or(op.MaxBody, DefaultMaxBody)
	if out == nil && op.Produces == "" && op.Streams == nil {
		op.Status = cmp.Or(op.Status, http.StatusNoContent)
	}
	op.Status = cmp.Or(op.Status, http.StatusOK)
	schema := a.describe(op, in, out)
	a.ops = append(a.ops, op)
	serve := func(r *Request) error {
		var body In
		if err := r.checkQuery(op.Query); err != nil {
			return err
		}
		if in != nil {
			size := r.ContentLength
			if size < 0 {
				size = op.MaxBody
			}
			done, err := a.bodies.hold(r.Caller.Tenant, size)
			if err != nil {
				return err
			}
			defer done()
			if err := r.readJSON(op.MaxBody, func(data []byte) error { return a.decode(data, schema, &body) }); err != nil {
				return err
			}
		}
		result, err := handle(r, &body)
		switch {
		case err != nil, r.W.(*Writer).Status != 0:
		case result == nil || out == nil:
			r.W.WriteHeader(op.Status)
		default:
			err = WriteJSON(r.W, op.Status, result)
		}
		return err
	}
	a.mux.HandleFunc(op.Pattern, func(w http.ResponseWriter, req *http.Request) {
		r := &Request{W: Track(w)}
		ctx, caller, done, err := a.gate.Admit(req.Context(), KeyOf(req))
		if err != nil {
			Fail(r.W, req, err)
			return
		}
		defer done()
		defer r.closeStream()
		r.Request, r.Caller = req.WithContext(ctx), caller
		r.W.(*Writer).Key = caller.Key
		r.Body = LimitBody(r.W, req, op.MaxBody)
		if err = caller.Require(op.Need, "use "+op.ID); err == nil && req.ContentLength > op.MaxBody {
			err = &http.MaxBytesError{Limit: op.MaxBody}
		}
		if err == nil {
			err = serve(r)
		}
		r.finish(err)
	})
}

func bodyType[T any]() reflect.Type {
	if t := reflect.TypeFor[T](); t != reflect.TypeFor[None]() {
		return t
	}
	return nil
}

// KeyOf returns the key that a request bears: as a bearer token, or, since a browser can
// give a WebSocket no header, as the subprotocol "bearer.KEY".
func KeyOf(r *http.Request) string {
	if scheme, key, _ := strings.Cut(r.Header.Get("Authorization"), " "); strings.EqualFold(scheme, "Bearer") {
		return strings.TrimSpace(key)
	}
	for protocol := range strings.SplitSeq(r.Header.Get("Sec-WebSocket-Protocol"), ",") {
		if key, ok := strings.CutPrefix(strings.TrimSpace(protocol), "bearer."); ok {
			return key
		}
	}
	return ""
}

// Decoder returns a function that reads a T as a body is read, for messages that come
// another way. It also adds T to the document.
func Decoder[T any](a *API) func(data []byte) (*T, error) {
	schema := a.schema(reflect.TypeFor[T]())
	return func(data []byte) (*T, error) {
		v := new(T)
		return v, a.decode(data, schema, v)
	}
}

// decode's errors quote no value, which might be a secret.
func (a *API) decode(data []byte, schema *huma.Schema, into any) error {
	done, err := a.bodies.decode(data)
	if err != nil {
		return err
	}
	defer done()
	var plain any
	if err := json.Unmarshal(data, &plain); err != nil {
		return api.Invalid.Errorf("the body is not JSON: %s", jsonFault(err))
	}
	var result huma.ValidateResult
	huma.Validate(a.doc.Components.Schemas, schema, huma.NewPathBuffer(nil, 0), huma.ModeWriteToServer, plain, &result)
	var faults []string
	for _, err := range result.Errors[:min(len(result.Errors), 5)] {
		if detail, ok := err.(*huma.ErrorDetail); ok { //nolint:errorlint // The validator wraps none.
			faults = append(faults, clip(cmp.Or(detail.Location, "the body"))+": "+detail.Message)
		}
	}
	if len(result.Errors) > 0 {
		return api.Invalid.Errorf("%s", strings.Join(faults, "; "))
	}
	if err := json.Unmarshal(data, into); err != nil {
		return api.Invalid.Errorf("the body does not fit: %s", jsonFault(err))
	}
	return nil
}
