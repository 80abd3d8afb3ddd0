package inbox

import (
	"context"
	"sync"
	"time"
)

// Changes wakes those in this process who wait for something with an id to change.
type Changes struct {
	mu      sync.Mutex
	waiting map[string]map[chan struct{}]bool
}

// Notify says that something has changed in the database.
func (c *Changes) Notify(id string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for wake := range c.waiting[id] {
		select {
		case wake <- struct{}{}:
		default:
		}
	}
}

// Await calls look at once, after each Notify and every [Poll], until it is done or fails.
func (c *Changes) Await(ctx context.Context, id string, look func() (done bool, _ error)) error {
	wake := make(chan struct{}, 1)
	c.mu.Lock()
	if c.waiting == nil {
		c.waiting = map[string]map[chan struct{}]bool{}
	}
	if c.waiting[id] == nil {
		c.waiting[id] = map[chan struct{}]bool{}
	}
	c.waiting[id][wake] = true
	c.mu.Unlock()
	defer func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		if delete(c.waiting[id], wake); len(c.waiting[id]) == 0 {
			delete(c.waiting, id)
		}
	}()
	for tick := time.Tick(Poll); ; {
		if done, err := look(); done || err != nil {
			return err
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-wake:
		case <-tick:
		}
	}
}
