package gateway

import (
	"testing"

	"go.uber.org/goleak"

	"github.com/kitbag/kitbag/internal/testserver"
)

func TestMain(m *testing.M) {
	testserver.Main()
	goleak.VerifyTestMain(m)
}
