package toolbox

import (
	"crypto/rand"
	"slices"
	"strings"
	"sync"
)

// What one session may keep of its cut results. The oldest go first.
const (
	maxStoredResults = 100
	maxStoredBytes   = 64 << 20
)

// resultStore keeps whole texts in memory, so they end with their session and
// no other session can name them.
type resultStore struct {
	mu      sync.Mutex
	entries []storedResult // oldest first
	bytes   int
}

type storedResult struct {
	handle, text string
}

// put stores the texts of one result and returns their handles. They do not evict each other.
func (s *resultStore) put(texts ...string) (handles []string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, text := range texts {
		handle := "r-" + strings.ToLower(rand.Text()[:10])
		handles = append(handles, handle)
		s.entries = append(s.entries, storedResult{handle, text})
		s.bytes += len(text)
	}
	for len(s.entries) > len(texts) && (len(s.entries) > maxStoredResults || s.bytes > maxStoredBytes) {
		s.bytes -= len(s.entries[0].text)
		s.entries = slices.Delete(s.entries, 0, 1)
	}
	return handles
}

func (s *resultStore) get(handle string) (string, bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, entry := range s.entries {
		if entry.handle == handle {
			return entry.text, true
		}
	}
	return "", false
}
