// Moves a program's parameters between files and an executor.

#ifndef GRAFT_RUNTIME_WEIGHTS_H
#define GRAFT_RUNTIME_WEIGHTS_H

#include "graft/Runtime/Executor.h"
#include "graft/Runtime/Safetensors.h"

#include <set>

namespace graft::runtime {

struct WeightSources {
  /// By parameter name. An adapter's parameter has none when it starts afresh.
  StoredTensors byParameter;
  /// The model's weights that the program has no parameter for.
  std::vector<std::string> unusedKeys;
  /// Its other tensors without a parameter: masks and frequencies that follow from its config.
  std::vector<std::string> derivedKeys;
  /// All tensors of the model's files, by key.
  StoredTensors model;
  /// By parameter name, the experts that those files hold apart, each joined into one tensor.
  StoredTensors joined;
  /// The adapter's tensors that are loaded in place of the model's, such as a resized embedding.
  std::vector<StoredTensor> replacements;
  /// The adapter's tensors that are only passed on, such as those of a vision tower.
  StoredTensors passedOn;
};

/// Finds every parameter's tensor and checks its shape and dtype, before any memory is spent.
/// Throws `InputError` wherever loading would give another model than the files describe.
/// `passedOn` are keys that the adapter may have although the program does not.
WeightSources findWeights(const Program &program, const std::string &modelFolder,
                          const std::optional<std::string> &adapterPath,
                          const std::set<std::string> &passedOn = {});

/// What a run's result has besides its trained tensors and `replacements`: an adapter's that are
/// passed on, or all others of a model that is trained itself.
StoredTensors findUntrainedTensors(const Program &program, const WeightSources &sources);

/// A parameter is saved as its first `pieces`, or else under its first key. This makes that the way
/// of the model's own files.
void putStoredKeysFirst(Program &program, const WeightSources &sources);

/// Converts a bounded piece at a time. Without a source, each element follows from the seed, the
/// parameter's name and its index.
void loadParameter(Executor &executor, const Parameter &parameter, const WeightSources &sources,
                   uint64_t seed);

/// Starts those of DoRA's magnitudes that have no source as their weights' norms. All ranks must
/// call it, once the other parameters are loaded.
void initializeMagnitudes(Executor &executor, const WeightSources &sources);

// All ranks must call each of the following, and rank 0 does the work, a whole tensor at a time.
// They throw `Error` if the ranks' copies of a trainable parameter differ.

void checkReplicasAgree(const Executor &executor);

/// Writes the trainable parameters as PEFT and Transformers read them. Throws `Error` for a value
/// that is not finite. If a whole model was trained, the file gets every key of the model's: a tied
/// weight under each of its own, and a copy of any tensor that was not trained. An adapter keeps
/// the replacements that it was trained on, and what it passes on.
void saveTrainableParameters(const Executor &executor, const std::string &path,
                             const WeightSources &sources = {});

/// Writes every parameter as it is in memory, and its gradient, if it has one, as `NAME.grad`.
/// A mesh always leaves out the frozen ones.
void dumpParameters(const Executor &executor, const std::string &path, bool withGradients,
                    bool withFrozen = true);

} // namespace graft::runtime

#endif // GRAFT_RUNTIME_WEIGHTS_H
