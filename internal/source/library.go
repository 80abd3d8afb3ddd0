package source

import (
	"errors"

	"github.com/evanw/esbuild/pkg/api"
)

// Library turns a TypeScript module without imports into an expression: a
// function that takes host and returns a plain object of the exports.
func Library(text string) (string, error) {
	result := api.Transform(text, api.TransformOptions{
		Loader: api.LoaderTS, Target: api.ESNext, Format: api.FormatIIFE, GlobalName: "exports",
		KeepNames: true, MinifyWhitespace: true, LogLevel: api.LogLevelSilent,
	})
	if len(result.Errors) > 0 {
		return "", errors.New(result.Errors[0].Text)
	}
	return "(function(host){" + string(result.Code) + "return {...exports}})", nil
}
