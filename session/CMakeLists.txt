lockfilter_library(lockfilter_session FOLDER . USES lockfilter_attach)
