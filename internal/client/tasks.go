package client

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"

	"github.com/paddock-sandbox/paddock/internal/api"
)

// CreateTask runs a new task as far as it goes, and tells observe of its steps.
func (c *Client) CreateTask(ctx context.Context, task api.NewTask, observe func(api.TaskEvent)) (api.Task, error) {
	return c.watch(ctx, at("tasks"), task, observe)
}

// ResumeTask is [Client.CreateTask] for a task that exists.
func (c *Client) ResumeTask(ctx context.Context, name string, with api.TaskResume, observe func(api.TaskEvent)) (api.Task, error) {
	return c.watch(ctx, at("tasks", name, "resume"), with, observe)
}

func (c *Client) watch(ctx context.Context, path string, in any, observe func(api.TaskEvent)) (api.Task, error) {
	body, err := c.open(ctx, http.MethodPost, path+query("stream", true), in)
	if err != nil {
		return api.Task{}, err
	}
	defer body.Close()
	lines := bufio.NewScanner(body)
	for lines.Buffer(nil, maxAnswer); lines.Scan(); {
		var e api.TaskEvent
		if err = json.Unmarshal(lines.Bytes(), &e); err != nil {
			break
		} else if e.Error != nil {
			return api.Task{}, e.Error
		} else if e.Type == "end" && e.Task != nil {
			return *e.Task, nil
		}
		observe(e)
	}
	return api.Task{}, fmt.Errorf("the connection to the server was lost: %w", cmp.Or(lines.Err(), err, io.ErrUnexpectedEOF))
}

// Task returns a task. With wait, it gives one that runs or lacks a verdict that many seconds.
func (c *Client) Task(ctx context.Context, name string, wait int) (api.Task, error) {
	return call[api.Task](ctx, c, http.MethodGet, at("tasks", name)+query("wait", wait), nil)
}

// Tasks lists the tenant's tasks, in brief.
func (c *Client) Tasks(ctx context.Context) ([]api.Task, error) {
	return list[api.Task](ctx, c, at("tasks"))
}

// DeleteTask removes a task with its sandbox.
func (c *Client) DeleteTask(ctx context.Context, name string) error {
	return c.do(ctx, http.MethodDelete, at("tasks", name), nil)
}
