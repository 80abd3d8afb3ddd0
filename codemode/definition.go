package codemode

import "encoding/json"

// Definition describes the tool with which a model runs a program. Its fields
// are those that every model SDK asks for.
type Definition struct {
	Name        string `json:"name"`
	Description string `json:"description"`
	// InputSchema is that of an object whose string "code" is the program.
	InputSchema json.RawMessage `json:"inputSchema"`
}

// Definition returns the tool "execute", described by [Instructions] and all of
// [API.Declarations]. If those are too long for a prompt, describe it with
// Instructions alone, and offer [API.Search] as a second tool.
func (a *API) Definition() Definition {
	description := Instructions()
	if len(a.entries) > 0 {
		description += "\n\nThe API:\n\n" + a.Declarations()
	}
	return Definition{
		Name:        "execute",
		Description: description,
		InputSchema: json.RawMessage(`{"type":"object","properties":{"code":{"type":"string","description":"The program, in JavaScript or TypeScript."}},"required":["code"],"additionalProperties":false}`),
	}
}

// Instructions returns brief rules for a model that writes programs.
func Instructions() string {
	return `Runs a JavaScript or TypeScript program that calls the API, and gives back its result.
- Write the body of an async function. The API's functions are globals: await every call, and use Promise.all for independent ones.
- Do the whole task in one program, and return only what you need: you see just the returned value and console output. Nothing is kept between programs.
- Results are data already, with no need for JSON.parse. A failed call throws. If a result is typed any, look at a sample before relying on its shape.
- Integers beyond 2^53 are bigints. Pass them on as they are.
- To see an image, return its block ({type: "image", data, mimeType}).
- There is no fetch, require, import, Buffer or process. URL, TextEncoder, atob, structuredClone, crypto.randomUUID, Intl and timers exist.`
}
