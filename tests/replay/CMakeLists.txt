lockfilter_test(replay_test FOLDER . USES lockfilter_watch NATIVE SANITIZED)
