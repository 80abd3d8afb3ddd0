package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
)

var client = &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 64}}

// call sends a request such as "POST /v1/runs", which must succeed. A body of bytes goes as it is.
func (b *bench) call(route string, body, result any) (err error) {
	data, raw := body.([]byte)
	if !raw && body != nil {
		if data, err = json.Marshal(body); err != nil {
			return err
		}
	}
	method, path, _ := strings.Cut(route, " ")
	req, err := http.NewRequestWithContext(ctx, method, b.url+path, bytes.NewReader(data))
	if err != nil {
		return err
	}
	req.Header.Set("Authorization", "Bearer "+b.key)
	res, err := client.Do(req)
	if err != nil {
		return err
	}
	defer res.Body.Close()
	if data, err = io.ReadAll(res.Body); err == nil && res.StatusCode/100 != 2 {
		err = fmt.Errorf("%s: %s: %s", route, res.Status, data)
	} else if err == nil && result != nil {
		err = json.Unmarshal(data, result)
	}
	return err
}
