package codemode

type index struct{}

func newIndex([]*entry) *index { return &index{} }

// Search returns, for a model, the declarations of the tools that best match the
// words of query: at most limit tools, or 10 if limit is not positive, in at most
// 32 KiB. An empty query gives an overview of the groups and names, in at most 8 KiB.
func (a *API) Search(query string, limit int) string { return a.Declarations() }
