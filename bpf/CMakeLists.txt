lockfilter_skeleton(filter)
lockfilter_skeleton(hooks)
lockfilter_skeleton(probe)
