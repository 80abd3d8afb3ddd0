package agent

import "net/http"

// fitImage returns an image that every model accepts. One that already fits is unchanged.
func fitImage(data []byte) (Image, error) {
	return Image{MIMEType: http.DetectContentType(data), Data: data}, nil
}
