package engine

import (
	"testing"

	"github.com/kitbag/kitbag/internal/config"
	"github.com/kitbag/kitbag/internal/wire"
)

func TestACallerListensOnlyToItsOwnTasks(t *testing.T) {
	s := &Session{sessionState: &sessionState{options: SessionOptions{Caller: "bob"}, servers: map[string]*acquaintance{}}}
	server := &config.Server{Definition: config.Definition{Transport: config.HTTP}}
	s.noteTask(server, wire.Raw(`{"resultType":"task","taskId":"his"}`))
	for params, allowed := range map[string]bool{
		`{"notifications":{"taskIds":["his"]}}`:                                      true,
		`{"notifications":{"taskIds":["his","hers"]}}`:                               false,
		`{"notifications":{"taskIds":[]}}`:                                           false,
		`{"notifications":{"allTasks":true}}`:                                        false,
		`{"notifications":{"taskIds":["his"]},"Notifications":{"taskIds":["hers"]}}`: false,
	} {
		if err := s.checkTasks(server, &Request{Method: "subscriptions/listen", Params: wire.Fields(wire.Raw(params))}); (err == nil) != allowed {
			t.Errorf("%s: %v", params, err)
		}
	}
}
