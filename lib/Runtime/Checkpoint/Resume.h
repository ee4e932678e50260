#ifndef GRAFT_LIB_RUNTIME_CHECKPOINT_RESUME_H
#define GRAFT_LIB_RUNTIME_CHECKPOINT_RESUME_H

#include "Identity.h"
#include "Training/Reporter.h"

namespace graft::runtime::checkpoint {

/// Loads the checkpoint that the job asks for, if any, over the trainable parameters and their
/// moments. Then puts the folder in order for the steps that follow, and returns where they start.
/// All ranks call it. Throws `InputError` if there are checkpoints but none can be taken.
Progress resume(const Job &job, const CheckpointOptions &options, const Identity &identity,
                int64_t totalSteps, Executor &executor, Reporter &reporter);

} // namespace graft::runtime::checkpoint

#endif // GRAFT_LIB_RUNTIME_CHECKPOINT_RESUME_H
