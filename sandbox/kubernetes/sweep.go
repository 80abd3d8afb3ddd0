package kubernetes

import (
	"context"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"
)

// sweepForever deletes the pods of processes that have gone. A sweep that fails is made up for by the next.
func (b *Backend) sweepForever() {
	for {
		_ = b.api.sweep(b.life, b.sweepTime)
		if !sleep(b.life, b.sweepTime) {
			return
		}
	}
}

// sweep needs to know nothing of owners. A guest exits when it loses its host or never
// meets it, and a live owner deletes a pod that has ended or is late. So one that has been
// either for longer than grace has no owner. All times are the cluster's.
func (a *api) sweep(ctx context.Context, grace time.Duration) error {
	query := url.Values{
		"labelSelector": {nameLabel + "=" + nameValue + "," + formatLabel + "=" + format},
		"fieldSelector": {"status.phase!=Running"},
		"limit":         {"250"},
	}
	for {
		var page struct {
			Metadata struct{ Continue string }
			Items    []*podState
		}
		now, err := a.call(ctx, http.MethodGet, "pods", query, nil, &page)
		if err != nil {
			return err
		}
		for _, state := range page.Items {
			if since, ok := state.uselessSince(); ok && now.Sub(since) > grace {
				if err := a.deletePod(ctx, state.Metadata.Name); err != nil {
					return err
				}
			}
		}
		if page.Metadata.Continue == "" {
			return nil
		}
		query.Set("continue", page.Metadata.Continue)
	}
}

// uselessSince returns when the pod ended, or when its owner stops waiting for it to start.
func (s *podState) uselessSince() (since time.Time, ok bool) {
	seconds, err := strconv.ParseUint(s.Metadata.Annotations[startAnnotation], 10, 31)
	if err != nil || !strings.HasPrefix(s.Metadata.Name, podPrefix) || s.deleted() {
		return since, false
	}
	since = s.Metadata.CreationTimestamp
	if !s.finished() {
		return since.Add(time.Duration(seconds) * time.Second), s.Status.Phase == "Pending"
	}
	for _, c := range s.Status.Conditions {
		if c.LastTransitionTime.After(since) {
			since = c.LastTransitionTime
		}
	}
	return since, true
}
