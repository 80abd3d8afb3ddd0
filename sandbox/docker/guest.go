package docker

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"

	"github.com/paddock-sandbox/paddock/internal/container"
)

// findGuest pulls only from a place that the name spells out: Docker Hub's own
// paddock-guest would be a stranger's.
func (l *launch) findGuest(ctx context.Context) (err error) {
	ref := l.backend.config.GuestImage
	l.guest, err = l.engine.findImage(ctx, ref, strings.Contains(ref, "/"), l.spec.Progress)
	switch {
	case err == nil || ctx.Err() != nil:
		return err
	case refused(err, http.StatusNotFound):
		err = fmt.Errorf("the Docker engine has no guest image %s", ref)
	}
	return fmt.Errorf("%w. In a checkout of Paddock, this builds a guest image: %s", err, container.BuildHint)
}

// guestVolume has the guest's program. Disposable sandboxes share one for each guest image.
func (l *launch) guestVolume() string {
	if l.kept {
		return ownGuestVolume(l.name)
	}
	return fmt.Sprintf("paddock-guest-%.24s", strings.TrimPrefix(l.guest.ID, "sha256:"))
}

// provideGuest fills the volume, unless that is the shared one and exists.
func (l *launch) provideGuest(ctx context.Context) error {
	if l.kept {
		return l.install(ctx)
	}
	select {
	case l.backend.installing <- struct{}{}:
		defer func() { <-l.backend.installing }()
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	err := l.engine.call(ctx, "GET /volumes/"+l.guestVolume(), nil, nil)
	if refused(err, http.StatusNotFound) {
		return l.install(ctx)
	}
	return err
}

// helperName is that of a container which is needed only during a start.
func helperName() string { return containerName("helper-" + strings.ToLower(rand.Text())) }

// install has the guest's program copy itself into the volume.
func (l *launch) install(ctx context.Context) (err error) {
	l.installed = true
	name := helperName()
	if err := l.engine.create(ctx, name, confined(l.guest.ID, container.InstallCommand(), volume(l.guestVolume(), container.GuestDir, false))); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, l.engine.remove(context.WithoutCancel(ctx), name)) }()
	caller := ctx
	ctx, cancel := context.WithTimeoutCause(caller, callTime, fmt.Errorf("its program did not end within %v", callTime))
	defer cancel()
	streams, err := l.engine.run(ctx, name)
	if err == nil {
		defer streams.Close()
		defer context.AfterFunc(ctx, func() { _ = streams.Close() })()
		// It says nothing unless it fails.
		if _, err = io.Copy(io.Discard, streams); streams.lastWords() != "" {
			err = errors.New(streams.lastWords())
		}
	}
	if err != nil && caller.Err() != nil {
		return context.Cause(caller)
	} else if err != nil {
		return fmt.Errorf("%s does not work as a guest image: %w. In a checkout of Paddock, this builds one: %s",
			l.backend.config.GuestImage, cmp.Or(context.Cause(ctx), err), container.BuildHint)
	}
	return nil
}
