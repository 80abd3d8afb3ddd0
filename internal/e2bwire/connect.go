package e2bwire

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
)

// StreamType is the media type of a stream of the Connect protocol, in JSON.
const StreamType = "application/connect+json"

// The codes of the Connect protocol that are in use.
const (
	AlreadyExists      = "already_exists"
	DeadlineExceeded   = "deadline_exceeded"
	FailedPrecondition = "failed_precondition"
	Internal           = "internal"
	InvalidArgument    = "invalid_argument"
	NotFound           = "not_found"
	PermissionDenied   = "permission_denied"
	ResourceExhausted  = "resource_exhausted"
	Unauthenticated    = "unauthenticated"
	Unavailable        = "unavailable"
)

// RPCError is the failure of an RPC.
type RPCError struct {
	Code    string `json:"code"`
	Message string `json:"message"`
}

func (e *RPCError) Error() string { return e.Message }

// ErrFrame is wrapped by the error for a frame that cannot be read.
var ErrFrame = errors.New("a frame is malformed")

const (
	headerSize = 5
	flagEnd    = 2
)

type ending struct {
	Error *RPCError `json:"error,omitempty"`
}

// Frame returns a message as a frame of a stream.
func Frame(message any) ([]byte, error) {
	data, err := json.Marshal(message)
	frame := binary.BigEndian.AppendUint32(make([]byte, 1, headerSize+len(data)), uint32(len(data)))
	return append(frame, data...), err
}

// EndFrame returns the last frame of an answer. A nil failure is success.
func EndFrame(failure *RPCError) []byte {
	frame, _ := Frame(ending{failure}) // Strings always encode.
	frame[0] = flagEnd
	return frame
}

// ReadFrame reads a message of up to limit bytes. It returns [io.EOF] if r ends between
// frames, as a request does. For the last frame of an answer, it reports that, with
// any [*RPCError] in it.
func ReadFrame(r io.Reader, limit int64, message any) (last bool, err error) {
	var header [headerSize]byte
	if _, err := io.ReadFull(r, header[:]); errors.Is(err, io.ErrUnexpectedEOF) {
		return false, fmt.Errorf("%w: it is cut short", ErrFrame)
	} else if err != nil {
		return false, err
	}
	size := int64(binary.BigEndian.Uint32(header[1:]))
	if last = header[0] == flagEnd; !last && header[0] != 0 {
		return false, fmt.Errorf("%w: it is compressed, or has unknown flags", ErrFrame)
	} else if size > limit {
		return false, fmt.Errorf("%w: it has %d bytes, and the limit is %d", ErrFrame, size, limit)
	}
	data, err := io.ReadAll(io.LimitReader(r, size))
	if err != nil {
		return false, err
	} else if int64(len(data)) < size {
		return false, fmt.Errorf("%w: it is cut short", ErrFrame)
	}
	var end ending
	if last {
		message = &end
	}
	if err := json.Unmarshal(data, message); err != nil {
		return false, fmt.Errorf("%w: %w", ErrFrame, err)
	} else if end.Error != nil {
		return true, end.Error
	}
	return last, nil
}
