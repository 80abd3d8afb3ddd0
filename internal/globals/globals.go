// Package globals holds the parts of the guest's environment that load on first
// use, so that they cost nothing to a run that needs none.
//
// A library is a TypeScript module without imports. It is evaluated inside the
// guest, and then frozen. It can call its Go functions through host(name, ...args),
// which copies values both ways and throws a returned *js.Error. Those functions
// must be pure, for a replay calls them again.
package globals

import (
	_ "embed"
	_ "time/tzdata" // a worker can open no file
)

// Library is one module.
type Library struct {
	Name, Source string
	// Functions lists what host() can call, beside "random", which gives n bytes
	// from the run's seed.
	Functions map[string]any
	Bindings  []Binding
}

// Binding puts an export in its place: a global such as "URL", or a method of a
// built-in such as "Array.fromAsync". "TypedArray" names the typed arrays' base class.
type Binding struct {
	Place, Export string
	Length        int // of a method
}

func named(globals ...string) (bindings []Binding) {
	for _, name := range globals {
		bindings = append(bindings, Binding{Place: name, Export: name})
	}
	return bindings
}

var (
	//go:embed url.ts
	urlSource string
	//go:embed encoding.ts
	encodingSource string
	//go:embed events.ts
	eventsSource string
	//go:embed clone.ts
	cloneSource string
	//go:embed small.ts
	smallSource string
	//go:embed fetch.ts
	fetchSource string
)

// A run that is given the host function FetchFunction gets, in its place, the
// globals that the export "install" of FetchLibrary makes of it.
const (
	FetchFunction = "fetch:request"
	FetchLibrary  = "fetch"
)

// Libraries returns them all.
func Libraries() []Library {
	return []Library{
		{"url", urlSource, urlFunctions(), named("URL", "URLSearchParams")},
		{"encoding", encodingSource, encodingFunctions(), named("TextEncoder", "TextDecoder", "atob", "btoa")},
		{"events", eventsSource, nil, named("DOMException", "Event", "EventTarget", "AbortController", "AbortSignal")},
		{"clone", cloneSource, nil, named("structuredClone")},
		{"small", smallSource, nil, append(named("crypto", "performance", "queueMicrotask"), Binding{"Array.fromAsync", "fromAsync", 1})},
		{FetchLibrary, fetchSource, nil, nil},
		{"intl", intlSource, intlFunctions, intlBindings},
	}
}
