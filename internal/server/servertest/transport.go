package servertest

import "net/http"

// RoundTrip makes a Client the transport of another library's client, to which it adds the key.
func (c Client) RoundTrip(r *http.Request) (*http.Response, error) {
	r = r.Clone(r.Context())
	r.Header.Set("Authorization", "Bearer "+c.Key)
	return http.DefaultTransport.RoundTrip(r)
}
