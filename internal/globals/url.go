package globals

import (
	"encoding/hex"
	"strings"

	"github.com/nlnwa/whatwg-url/url"
)

func urlFunctions() map[string]any {
	return map[string]any{"parse": parseURL, "set": setURL, "parseQuery": parseQuery}
}

type urlParts struct {
	Href     string `json:"href"`
	Protocol string `json:"protocol"`
	Username string `json:"username"`
	Password string `json:"password"`
	Host     string `json:"host"`
	Hostname string `json:"hostname"`
	Port     string `json:"port"`
	Pathname string `json:"pathname"`
	Search   string `json:"search"`
	Hash     string `json:"hash"`
}

func partsOf(u *url.Url) *urlParts {
	return &urlParts{u.Href(false), u.Protocol(), u.Username(), u.Password(), u.Host(), u.Hostname(), u.Port(), u.Pathname(), u.Search(), u.Hash()}
}

// parseURL returns nil for an invalid URL.
func parseURL(text string, base *string) *urlParts {
	parse := url.Parse
	if base != nil {
		b, err := url.Parse(*base)
		if err != nil {
			return nil
		}
		parse = b.Parse
	}
	u, err := parse(text)
	if err != nil {
		return nil
	}
	return partsOf(u)
}

func setURL(href, part, text string) (*urlParts, error) {
	u, err := url.Parse(href)
	if err != nil {
		return nil, err
	}
	map[string]func(string){
		"protocol": u.SetProtocol, "username": u.SetUsername, "password": u.SetPassword, "host": u.SetHost, "hostname": u.SetHostname,
		"port": u.SetPort, "pathname": u.SetPathname, "search": u.SetSearch, "hash": u.SetHash,
	}[part](text)
	return partsOf(u), nil
}

// parseQuery reads application/x-www-form-urlencoded, in which a bad escape
// stands for itself. Package net/url refuses those.
func parseQuery(query string) (pairs [][2]string) {
	for pair := range strings.SplitSeq(strings.ReplaceAll(query, "+", " "), "&") {
		if name, text, _ := strings.Cut(pair, "="); pair != "" {
			pairs = append(pairs, [2]string{unescape(name), unescape(text)})
		}
	}
	return pairs
}

func unescape(s string) string {
	var out []byte
	for i := 0; i < len(s); i++ {
		if s[i] == '%' && i+2 < len(s) {
			if b, err := hex.DecodeString(s[i+1 : i+3]); err == nil {
				out, i = append(out, b...), i+2
				continue
			}
		}
		out = append(out, s[i])
	}
	return lossyUTF8(out)
}
