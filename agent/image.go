package agent

import (
	"context"
	"fmt"
	"io"

	"github.com/paddock-sandbox/paddock/internal/picture"
	"github.com/paddock-sandbox/paddock/sandbox"
)

// fitImage returns an image that every model accepts. One that already fits is unchanged.
func fitImage(data []byte) (Image, error) {
	p, err := picture.Fit(data)
	return Image{MIMEType: p.MIMEType, Data: p.Data}, err
}

type viewInput struct {
	Path string `json:"path"`
}

func viewImage(ctx context.Context, sb *sandbox.Sandbox, in viewInput) (Output, error) {
	file, err := sb.Open(ctx, in.Path)
	if err != nil {
		return Output{}, err
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, picture.MaxInput+1))
	if err != nil {
		return Output{}, err
	}
	p, err := picture.Fit(data)
	if err != nil {
		return Output{}, fmt.Errorf("%s: %w", in.Path, err)
	}
	text := fmt.Sprintf("%s: %d×%d pixels", in.Path, p.Original.X, p.Original.Y)
	if p.Size != p.Original {
		text += fmt.Sprintf(", shown at %d×%d", p.Size.X, p.Size.Y)
	}
	return Output{Text: text, Images: []Image{{MIMEType: p.MIMEType, Data: p.Data}}}, nil
}
