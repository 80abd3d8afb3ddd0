package manifest

import (
	"cmp"
	"errors"
	"net/url"
	"path/filepath"
	"strings"
	"unicode"
)

// repository brings a git_repo to one form: "repo" is a whole address, and has no credentials.
func (p *parser) repository(e *entry, o object) {
	repo, host := e.fields["repo"], e.fields["host"]
	delete(e.fields, "host")
	switch first, _, _ := strings.Cut(repo, "/"); {
	case first == "." || first == ".." || filepath.IsAbs(repo):
		repo = p.hostPath(o["repo"], repo)
	case !strings.Contains(first, ":"):
		if host == "" && (strings.Count(repo, "/") != 1 || strings.Contains(first, ".")) {
			p.fail(o["repo"], "expected OWNER/NAME on GitHub, a URL, or a path that starts with ./")
		}
		repo, host = "https://"+cmp.Or(host, "github.com")+"/"+strings.TrimSuffix(repo, ".git")+".git", ""
	}
	if host != "" && host != "github.com" { // the default, which every dump has
		p.fail(o["host"], `"repo" is a whole address already`)
	}
	repo, err := takeCredentials(e, repo)
	if err == nil {
		_, _, err = gitTransport(repo)
	}
	if e.fields["repo"] = repo; err != nil {
		p.fail(o["repo"], "%v", err)
	}
	p.keep(checkReferences(o["repo"], repo, required))
	for _, name := range []string{"username", "token"} {
		p.keep(checkReferences(o["repo"], e.fields[name], credential))
		if e.fields[name] != "" && !strings.HasPrefix(repo, "https://") && !strings.HasPrefix(repo, "http://") {
			p.fail(o["repo"], "%q is for http and https only", name)
		}
	}
	if ref := e.fields["ref"]; ref != "" && !validRef(ref) {
		p.fail(o["ref"], "this is not the name of a branch, tag or commit")
	}
	if sub := e.fields["subpath"]; sub != "" {
		if e.fields["subpath"], err = relative(sub); err != nil {
			p.fail(o["subpath"], "%v", err)
		} else if e.fields["subpath"] == "." {
			delete(e.fields, "subpath")
		}
	}
	if e.depth = 1; o["depth"] != nil {
		e.depth, err = o["depth"].Int(0, 1<<30)
		p.keep(err)
	}
}

// takeCredentials moves the user and password of an http or https URL to the entry's fields.
func takeCredentials(e *entry, address string) (string, error) {
	scheme, rest, _ := strings.Cut(address, "://")
	authority, _, _ := strings.Cut(rest, "/")
	at := strings.LastIndexByte(authority, '@')
	if scheme != "http" && scheme != "https" || at < 0 {
		return address, nil
	}
	if e.fields["username"]+e.fields["token"] != "" {
		return "", errors.New("credentials are given both in the URL and in fields")
	}
	user, password, _ := strings.Cut(authority[:at], ":")
	if end := strings.IndexByte(authority[:at], '}') + 1; strings.HasPrefix(authority, "${") && end > 0 {
		user, password = authority[:end], strings.TrimPrefix(authority[end:at], ":")
	}
	for name, escaped := range map[string]string{"username": user, "token": password} {
		value, err := url.PathUnescape(escaped)
		if err != nil || !printable(value) {
			return "", errors.New("the URL's credentials are malformed")
		}
		if value != "" {
			e.fields[name] = value
		}
	}
	return scheme + "://" + rest[at+1:], nil
}

func printable(s string) bool {
	return !strings.ContainsFunc(s, func(r rune) bool { return unicode.IsControl(r) || r == unicode.ReplacementChar })
}

// gitTransport says how git will reach an address. It refuses what git would take
// for an option or for the name of a program.
func gitTransport(address string) (protocol, host string, err error) {
	bad := errors.New("expected an https, http, ssh, git or file URL, or USER@HOST:PATH, without a query or (but for http) a password")
	if !printable(address) {
		return "", "", bad
	}
	if filepath.IsAbs(address) {
		return "file", "", nil
	}
	if first, _, _ := strings.Cut(address, "/"); strings.Contains(first, "::") {
		return "", "", bad
	}
	if !strings.Contains(address, "://") {
		server, path, _ := strings.Cut(address, ":")
		if path == "" || path[0] == '-' || strings.Contains(path, "@") {
			return "", "", bad
		}
		address = "ssh://" + server + "/"
	}
	u, err := url.Parse(address)
	if err != nil || strings.ContainsAny(address, "?#") || !strings.HasPrefix(address, u.Scheme+"://") {
		return "", "", bad
	}
	// An @ after the host is most likely the end of a password with a slash in it.
	if _, password := u.User.Password(); password || u.Port() != "" && strings.Contains(u.Path, "@") || strings.HasPrefix(u.Host, "-") || strings.HasPrefix(u.User.Username(), "-") {
		return "", "", bad
	}
	switch u.Scheme {
	case "https", "http", "ssh", "git":
		if u.Hostname() != "" {
			return u.Scheme, u.Host, nil
		}
	case "file":
		if u.Host == "" {
			return u.Scheme, "", nil
		}
	}
	return "", "", bad
}

// validRef follows git's rules for names, which also keep out options, refspecs and revision syntax.
func validRef(ref string) bool {
	for name := range strings.SplitSeq(ref, "/") {
		if name == "" || name[0] == '.' || strings.HasSuffix(name, ".lock") {
			return false
		}
	}
	return len(ref) <= maxName && printable(ref) && !strings.ContainsAny(ref, ` ~^:?*[\`) && !strings.ContainsAny(ref[:1], "-+") &&
		!strings.Contains(ref, "..") && !strings.Contains(ref, "@{") && !strings.HasSuffix(ref, ".") && ref != "@"
}
