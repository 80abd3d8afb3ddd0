package guest

import (
	"fmt"

	"github.com/paddock-sandbox/paddock/internal/channel"
)

func (s *server) dispatchSnapshot(op channel.Op, _ request) (reply any, err error) {
	return nil, fmt.Errorf("this guest does not know request %d", op)
}
