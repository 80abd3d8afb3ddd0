package route

import (
	"net/http"
	"reflect"
	"regexp"
	"strconv"
	"strings"

	"github.com/danielgtaylor/huma/v2"

	"github.com/paddock-sandbox/paddock/internal/api"
)

const (
	jsonType = "application/json"
	// StreamType is the media type of a stream.
	StreamType = "application/x-ndjson"
)

func newDocument() *huma.OpenAPI {
	return &huma.OpenAPI{
		OpenAPI:  "3.1.0",
		Info:     &huma.Info{Title: "Paddock", Version: "1", Description: "Scripts and sandboxes for the code that AI agents write."},
		Security: []map[string][]string{{"key": {}}},
		Components: &huma.Components{
			Schemas:         huma.NewMapRegistry("#/components/schemas/", huma.DefaultSchemaNamer),
			SecuritySchemes: map[string]*huma.SecurityScheme{"key": {Type: "http", Scheme: "bearer"}},
		},
	}
}

// Document returns the OpenAPI document of the routes so far.
func (a *API) Document() ([]byte, error) { return a.doc.MarshalJSON() }

func (a *API) schema(t reflect.Type) *huma.Schema {
	return a.doc.Components.Schemas.Schema(t, true, "")
}

var wildcard = regexp.MustCompile(`\{(\w+)\}`)

// describe adds a route to the document, and returns the schema of its body.
func (a *API) describe(op Op, in, out reflect.Type) (body *huma.Schema) {
	method, path, _ := strings.Cut(op.Pattern, " ")
	roles := make([]string, len(op.Need))
	for i, role := range op.Need {
		roles[i] = string(role)
	}
	success := &huma.Response{Description: http.StatusText(op.Status), Content: map[string]*huma.MediaType{}}
	o := &huma.Operation{
		OperationID: op.ID, Method: method, Path: path, Tags: []string{op.Tag}, Summary: op.Summary,
		Description: "Roles: " + strings.Join(roles, ", ") + ".",
		Responses: map[string]*huma.Response{
			strconv.Itoa(op.Status): success,
			"default":               {Description: "Error", Content: map[string]*huma.MediaType{jsonType: {Schema: a.schema(reflect.TypeFor[api.Error]())}}},
		},
	}
	params := func(in string, params ...Param) {
		for _, p := range params {
			o.Parameters = append(o.Parameters, &huma.Param{Name: p.Name, In: in, Description: p.Doc, Required: p.Required, Schema: &huma.Schema{Type: p.Type}})
		}
	}
	for _, name := range wildcard.FindAllStringSubmatch(path, -1) {
		params("path", Param{Name: name[1], Type: "string", Required: true})
	}
	params("query", op.Query...)
	params("header", op.Headers...)
	bytes := &huma.MediaType{Schema: &huma.Schema{Type: "string", Format: "binary"}}
	if in != nil {
		body = a.schema(in)
		o.RequestBody = &huma.RequestBody{Required: true, Content: map[string]*huma.MediaType{jsonType: {Schema: body}}}
	} else if op.Consumes != "" {
		o.RequestBody = &huma.RequestBody{Required: true, Content: map[string]*huma.MediaType{op.Consumes: bytes}}
	}
	if o.RequestBody != nil {
		o.RequestBody.Description = "Up to " + strconv.FormatInt(op.MaxBody, 10) + " bytes."
	}
	if out != nil {
		success.Content[jsonType] = &huma.MediaType{Schema: a.schema(out)}
	}
	if op.Produces != "" {
		success.Content[op.Produces] = bytes
	}
	if op.Streams != nil {
		success.Content[StreamType] = &huma.MediaType{Schema: a.schema(reflect.TypeOf(op.Streams))}
	}
	a.doc.AddOperation(o)
	return body
}
