// Lock works for a second under a lock. Its argument is the connect string, as in 127.0.0.1:2181.
package main

import (
	"fmt"
	"log"
	"os"
	"strings"
	"time"

	"github.com/samuel/go-zookeeper/zk"
)

func main() {
	stopIfDisconnected := zk.WithEventCallback(func(event zk.Event) {
		if event.State == zk.StateDisconnected {
			log.Fatal("disconnected, so the lock may soon be another's")
		}
	})
	conn, _, err := zk.Connect(strings.Split(os.Args[1], ","), 10*time.Second, stopIfDisconnected)
	if err != nil {
		log.Fatal(err)
	}

	lock := zk.NewLock(conn, "/examples/go/lock", zk.WorldACL(zk.PermAll))
	if err := lock.Lock(); err != nil {
		log.Fatal(err)
	}
	fmt.Println("working")
	time.Sleep(time.Second)
	fmt.Println("done")
	if err := lock.Unlock(); err != nil {
		log.Fatal(err)
	}
}
