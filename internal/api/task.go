package api

import "time"

// Model says which model works on a task, and with which key.
type Model struct {
	Provider string `json:"provider" enum:"openai,openai-chat,anthropic"`
	Name     string `json:"name" minLength:"1" maxLength:"200"`
	BaseURL  string `json:"baseUrl,omitempty" maxLength:"2000" doc:"The default is the provider's own. It is reached as a manifest's sources are."`
	Secret   string `json:"secret,omitempty" maxLength:"100" doc:"The name of the tenant's secret that holds the key, whose domains must cover the host."`
}

// TaskLimits bound the work on each prompt. A field that is left out has its default.
type TaskLimits struct {
	Turns         int `json:"turns,omitempty" minimum:"0" maximum:"10000" doc:"Replies of the model. The default is 100."`
	Tokens        int `json:"tokens,omitempty" minimum:"0" maximum:"2000000000" doc:"Input and output of all requests, checked before each. The default is 10,000,000."`
	ContextTokens int `json:"contextTokens,omitempty" minimum:"2000" maximum:"10000000" doc:"The size at which the conversation is summarised. The default is 100,000."`
	OutputTokens  int `json:"outputTokens,omitempty" minimum:"0" maximum:"10000000" doc:"Of one reply. The default is up to the model."`
}

// NewTask is work for a model.
type NewTask struct {
	Name         string     `json:"name,omitempty" maxLength:"64" doc:"Unique in the tenant. It can stand for the id in every path, and the same request with the same name goes on with the task."`
	Prompt       string     `json:"prompt" minLength:"1" doc:"Up to 1 MiB."`
	Model        Model      `json:"model"`
	Instructions string     `json:"instructions,omitempty" doc:"They follow those of the capabilities, and have up to 1 MiB."`
	Capabilities []string   `json:"capabilities,omitempty" minItems:"1" uniqueItems:"true" enum:"shell,filesystem,interpreter,code" doc:"The default is all but code, which lets the model call its other tools from a script."`
	Tools        string     `json:"tools,omitempty" enum:"mcp" doc:"Adds the capability code, with the tenant's MCP servers."`
	Ask          []string   `json:"ask,omitempty" maxItems:"100" doc:"Calls whose names fit one of these, with * and ?, wait for approval. Each must fit a tool."`
	Limits       TaskLimits `json:"limits,omitzero" required:"false"`
	Sandbox      NewSandbox `json:"sandbox,omitzero" required:"false" doc:"The sandbox that is made for it, with its manifest and its policy."`
}

// TaskResume goes on with a task. Its model and limits stay for later resumes.
type TaskResume struct {
	Prompt string     `json:"prompt,omitempty" doc:"A follow-up to a completed task. The task's latest prompt counts as none, so a resume can be repeated."`
	Model  *Model     `json:"model,omitempty"`
	Limits TaskLimits `json:"limits,omitzero" required:"false"`
}

// The statuses of a task.
const (
	TaskRunning     = "running"
	TaskCompleted   = "completed"
	TaskInterrupted = "interrupted"
	TaskUnfinished  = "unfinished"
)

// Task describes a task. A listing has only the fields up to Created.
type Task struct {
	ID      string    `json:"id"`
	Name    string    `json:"name,omitempty"`
	Status  string    `json:"status" enum:"running,completed,interrupted,unfinished" doc:"An interrupted task waits for approval. An unfinished one was stopped by a limit, an error, a crash or its caller's leaving."`
	Sandbox string    `json:"sandbox,omitempty" doc:"The id of the sandbox that has its files. It changes if that is deleted and the task goes on."`
	Created time.Time `json:"created"`

	Prompt        string         `json:"prompt,omitempty" doc:"The latest. The answer, the changes and the usage count from there, up to the end of the last run."`
	Answer        string         `json:"answer,omitempty"`
	Error         *Error         `json:"error,omitempty" doc:"Why its last run stopped, if that is known."`
	Interruptions []Interruption `json:"interruptions,omitempty"`
	Changes       []Change       `json:"changes,omitempty" doc:"The first 10,000 in the workspace."`
	MoreChanges   int            `json:"moreChanges,omitempty" doc:"How many are left out."`
	Usage         *TaskUsage     `json:"usage,omitempty"`
}

// TaskUsage is what counts against [TaskLimits].
type TaskUsage struct {
	Turns        int `json:"turns"`
	InputTokens  int `json:"inputTokens"`
	OutputTokens int `json:"outputTokens"`
}

// TaskEvent is a line of a task's stream.
type TaskEvent struct {
	Type   string      `json:"type" enum:"start,text,reply,call,result,retry,compaction,restore,end,error,ping" doc:"Skip the types that you do not know."`
	Task   *Task       `json:"task,omitempty" doc:"For start and end."`
	Text   string      `json:"text,omitempty" doc:"More of a reply for text, all of it for reply, the cause for retry, and the summary for compaction."`
	Call   *ToolCall   `json:"call,omitempty" doc:"For call and result."`
	Output *ToolOutput `json:"output,omitempty" doc:"For result."`
	Error  *Error      `json:"error,omitempty"`
}

// ToolCall is a model's call of a tool.
type ToolCall struct {
	ID        string `json:"id"`
	Name      string `json:"name"`
	Arguments string `json:"arguments" doc:"As the model wrote them, and so perhaps not JSON."`
}

// ToolOutput is what a model was told of a call, without the images.
type ToolOutput struct {
	Text    string `json:"text"`
	IsError bool   `json:"isError,omitempty"`
}
