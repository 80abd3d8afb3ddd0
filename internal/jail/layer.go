package jail

import "net/url"

// LayerName is the name, in [SystemDir], of the upper layer of the overlay that is
// mounted at path. Stored sandboxes and snapshots depend on it.
func LayerName(path string) string {
	if path == "/" {
		return "root"
	}
	return url.PathEscape(path[1:])
}
